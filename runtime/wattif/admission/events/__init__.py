"""What creating, editing or deleting an API object changes in the cache. The next cycle acts on that."""
