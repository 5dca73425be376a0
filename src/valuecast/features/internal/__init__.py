"""Map classes that users do not name: shared base classes, and the wrapper of users' maps."""
