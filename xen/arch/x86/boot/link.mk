# Links $(OBJECTS) and $(LIBRARIES) into $(OBJ)/xenolith.elf and $(OBJ)/xenolith.gz.
