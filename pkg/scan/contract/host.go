package contract

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// Host is the Stage of this machine.
type Host struct {
	command []string
	resolve func(path string) string
	folder  string
	undo    []func()
	err     error
}

// NewHost makes a temporary folder, which Close removes. The command must run [Serve] and ignore any further arguments.
// resolve returns a directory's path as the kernel would report it.
func NewHost(resolve func(path string) string, command ...string) (*Host, error) {
	// $TMPDIR is avoided because it can contain the user's name, and on macOS is too long for the address of a Unix
	// socket.
	folder, err := os.MkdirTemp("/tmp", "Reaperd-Check-")
	return &Host{command: command, resolve: resolve, folder: folder}, err
}

// Close removes the folder.
func (h *Host) Close() error { return os.RemoveAll(h.folder) }

// Folder implements Stage.
func (h *Host) Folder() string { return h.folder }

// Resolve implements Stage.
func (h *Host) Resolve(path string) string { return h.resolve(path) }

// Clear implements Stage.
func (h *Host) Clear() error {
	for _, undo := range slices.Backward(h.undo) {
		undo()
	}
	err := h.err
	h.undo = nil
	h.err = nil
	return err
}

// ok records the first failure, and reports whether there has been none. It drops the path from an error, since that
// may be in the user's home.
func (h *Host) ok(doing string, err error) bool {
	if pathErr, isPath := errors.AsType[*fs.PathError](err); isPath {
		err = pathErr.Err
	}
	if err != nil && h.err == nil {
		h.err = fmt.Errorf("%s: %w", doing, err)
	}
	return h.err == nil
}

func (h *Host) keep(file *os.File) *os.File {
	h.undo = append(h.undo, func() { _ = file.Close() }) // most are closed by then
	return file
}

func (h *Host) pipe() (read, write *os.File) {
	read, write, err := os.Pipe()
	h.ok("make a pipe", err)
	return h.keep(read), h.keep(write)
}

// Pipe implements Stage.
func (h *Host) Pipe() (read, write File) { return h.pipe() }

// SocketPair implements Stage.
func (h *Host) SocketPair() (one, other File) {
	var files [2]*os.File
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if h.ok("make a socket pair", err) {
		for i, fd := range fds {
			syscall.CloseOnExec(fd)
			files[i] = h.keep(os.NewFile(uintptr(fd), "socket"))
		}
	}
	return files[0], files[1]
}

// Create implements Stage.
func (h *Host) Create(name string) File {
	file, err := os.Create(filepath.Join(h.folder, name))
	h.ok("make a file", err)
	return h.keep(file)
}

// window stands for a terminal window: the master side of a terminal, and the shell that leads its session. macOS
// revokes a terminal when that shell exits.
type window struct {
	far   *os.File
	shell *hostChild
}

func (w window) Close() error {
	defer w.shell.Collect()
	return w.far.Close()
}

// Terminal implements Stage.
func (h *Host) Terminal() (terminal, far File) {
	master, tty, err := pty.Open()
	h.ok("open a terminal", err)
	shell := h.start(&exec.Cmd{
		ExtraFiles: []*os.File{h.keep(tty)}, SysProcAttr: &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: firstFile},
	})
	return tty, window{far: h.keep(master), shell: shell}
}

// Connect implements Stage.
func (h *Host) Connect(network string) Connection {
	var none *os.File
	failed := Connection{Listener: none, Client: none, Server: none, Send: func() {}}
	address := map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(h.folder, "socket")}[network]
	listener, err := net.Listen(network, address)
	if !h.ok("listen", err) {
		return failed
	}
	defer func() { _ = listener.Close() }() // here and below, a copy of the descriptor keeps the socket open
	client, err := net.Dial(network, listener.Addr().String())
	if !h.ok("connect", err) {
		return failed
	}
	defer func() { _ = client.Close() }()
	server, err := listener.Accept()
	if !h.ok("accept", err) {
		return failed
	}
	defer func() { _ = server.Close() }()
	from := h.copyOf(client)
	to := h.copyOf(server)
	return Connection{Address: listener.Addr().String(), Listener: h.copyOf(listener), Client: from, Server: to, Send: func() {
		_, err := from.Write([]byte{0})
		if h.ok("send", err) {
			_, err = to.Read([]byte{0})
			h.ok("receive", err)
		}
	}}
}

func (h *Host) copyOf(socket File) *os.File {
	file, err := socket.(interface{ File() (*os.File, error) }).File()
	h.ok("copy a descriptor", err)
	return h.keep(file)
}

// Start implements Stage.
func (h *Host) Start(args, env []string, files ...File) Child {
	cmd := &exec.Cmd{Args: args, Env: env, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	for _, file := range files {
		cmd.ExtraFiles = append(cmd.ExtraFiles, file.(*os.File))
	}
	return h.start(cmd)
}

// hostChild is a real child process. It exits when the pipe of its orders closes, so it cannot outlive the caller.
type hostChild struct {
	host            *Host
	cmd             *exec.Cmd
	pid             int
	orders, answers *os.File
}

func (h *Host) start(cmd *exec.Cmd) *hostChild {
	stdin, orders := h.pipe()
	answers, stdout := h.pipe()
	cmd.Path = h.command[0]
	cmd.Args = slices.Concat(h.command, cmd.Args)
	cmd.Dir = h.folder
	cmd.Env = append(cmd.Env, "REAPERD_PROTECT=1")
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	child := &hostChild{host: h, cmd: cmd, orders: orders, answers: answers}
	if h.err == nil && h.ok("start a child", cmd.Start()) {
		h.undo = append(h.undo, child.Collect)
		h.ok("start a child", stdin.Close())
		h.ok("start a child", stdout.Close())
		child.awaitAnswer()
	}
	return child
}

func (c *hostChild) awaitAnswer() {
	c.host.ok("wait for a child", c.answers.SetReadDeadline(time.Now().Add(waitLimit)))
	_, err := fmt.Fscanln(bufio.NewReader(c.answers), &c.pid)
	c.host.ok("hear from a child", err)
}

func (c *hostChild) PID() int { return c.pid }

func (c *hostChild) Do(step Step) {
	_, err := fmt.Fprintln(c.orders, step)
	if !c.host.ok("tell a child to "+string(step), err) {
		return
	}
	c.awaitAnswer()
	if step == Abandon && c.host.err == nil {
		c.host.ok("wait for a child", c.cmd.Wait())
	}
}

func (c *hostChild) Collect() {
	// It may have been collected before, or have died of a signal.
	_ = c.orders.Close()
	_ = c.cmd.Wait()
}
