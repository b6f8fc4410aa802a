"""The tagged-TLB emulator, and the commands that measure with it.  See README.md."""
