"""The built-in plugins. They reach the library through the same hooks as any other package."""
