"""Apple's Core AI: the converter `coreai-torch`, and the interpreter in its wheel."""
