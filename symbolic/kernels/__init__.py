"""Turns arithmetic into vector machine code: record it, lower it to LLVM, run it."""
