"""Getting what a URL names: referenced configs, CA bundles and files."""
