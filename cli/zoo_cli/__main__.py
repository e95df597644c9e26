"""For `torchrun -m zoo_cli`."""

from zoo_cli.main import main

if __name__ == "__main__":
    main()
