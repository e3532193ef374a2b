"""Records events about API objects in the cache. The next cycle acts on them."""
