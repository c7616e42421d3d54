"""The words of the product as frozen types, with tokens and canonical hashes. No I/O."""
