"""Timings of every command, public function and HTTP route: python -m benchmarks.interfaces DATA"""
