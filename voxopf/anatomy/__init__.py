"""Which structure lies where, at 2 mm and in any contrast: the network and what it finds."""
