"""The example configuration and the script of the guided tour that `tfstages demo` runs."""
