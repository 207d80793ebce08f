"""What all the other layers run on: compilation, threads, memory and array backends."""
