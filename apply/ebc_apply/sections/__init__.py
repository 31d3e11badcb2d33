"""One module for each section of the settings that the files phase acts on."""
