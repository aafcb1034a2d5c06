"""The guard on Linux, in three processes.

reader   its own account, no network   evdev -> embeddings
guard    its own account               `desk` is its platform: logind, polkit, and the other two
helper   the user, so it is untrusted  notices, lockers and a password prompt, inside the session
"""
