"""Ways in: each turns a publication into stored bytes and an `Offer` of a capture.

Bytes are stored exactly as they came, before any record is read from them. A credential goes only to its own service,
and is never stored. A fetch that may lack records says so, and is then no snapshot.

Start at `file.acquire` for this machine's files, and at `network.fetch` for addresses and services.
"""
