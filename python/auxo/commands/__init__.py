"""One module for each subcommand. They parse flags, call the library, and import it only to run."""
