"""The parts of `bench`, which the benchmarks in tools/bench share."""
