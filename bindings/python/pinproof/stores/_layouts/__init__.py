"""The rows behind a framework's vector store, fetched whole and as the program would see them.

A layout says only where a store keeps things. The Rust code decides what a pin covers.
"""
