"""What every command needs: errors, logs, the root, limits, safe writes, retries and markers."""
