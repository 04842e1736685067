"""Jobs that work in ways which are hard to see. Each goes on until "stop" is in its folder, and then reports its result."""
import mmap
import os
import signal
import socket
import sys
import time

if sys.argv[1:] == ["rehearse"]:
    print(sys.executable, end="")
    sys.exit()
folder, kind, target = sys.argv[1:]


def short_connections():
    with socket.create_connection(("127.0.0.1", int(target))) as connection:
        connection.recv(1)


def short_reads():
    with open(__file__, "rb") as file:
        file.read()


def refused_connections():
    with socket.socket() as connection:
        connection.connect_ex(("127.0.0.1", int(target)))


def rename_there_and_back():
    os.rename("one", "other")
    os.rename("other", "one")


def slow_renames():
    os.mkdir("one")
    return rename_there_and_back


def unconnected_udp():
    udp = socket.socket(type=socket.SOCK_DGRAM)
    return lambda: udp.sendto(b"reading", ("127.0.0.1", int(target)))


def mapped_file():
    with open(f"{folder}/output", "w+b") as file:
        file.truncate(1)
        memory = mmap.mmap(file.fileno(), 0)
    return lambda: memory.__setitem__(0, (memory[0] + 1) % 256)


def named_pipe():
    os.open(target, os.O_RDONLY)
    return nothing


def half_closed_client():
    listener = socket.create_server(("127.0.0.1", int(target)))
    client, _ = listener.accept()
    client.recv(1)
    return lambda: (listener, client)


def asleep():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
    return lambda: signal.sigwait([signal.SIGCONT])


def nothing():
    pass


step = {
    "short-connections": lambda: short_connections,
    "short-reads": lambda: short_reads,
    "refused-connections": lambda: refused_connections,
    "slow-renames": slow_renames,
    "unconnected-udp": unconnected_udp,
    "mapped-file": mapped_file,
    "named-pipe": named_pipe,
    "half-closed-client": half_closed_client,
    "asleep": asleep,
    "nothing": lambda: nothing,
}[kind]()
os.mkdir(f"{folder}/started")
while not os.path.exists(f"{folder}/stop"):
    step()
    time.sleep(0.05)
print("finished", flush=True)
os.mkdir(f"{folder}/done")
