"""Pure policy logic. Nothing here touches the disk, the clock or a process."""
