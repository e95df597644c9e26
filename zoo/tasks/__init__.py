"""What a model is asked to answer. Each task has a package, with a `Task` and an `Interpreter`."""
