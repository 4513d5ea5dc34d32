"""What the commands do and print, in files that are named after them."""
