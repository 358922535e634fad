# The nbdkit plugin.
