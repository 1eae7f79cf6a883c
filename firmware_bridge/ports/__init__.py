"""Serial ports and sockets, and the addresses that name them."""
