package supervise

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// The front and the supervisor share a socket. The front writes the number of each signal that it gets, as one byte.
// The supervisor writes a request and a value. When the socket closes, the other side has gone.
const (
	// linkVariable introduces the front to the supervisor, which keeps it from the command.
	linkVariable = "REAPERD_EXEC_LINK"
	// linkFormat holds the socket's descriptor, the front's pid and process group, and the signals that were ignored.
	linkFormat = "%d %d %d %q"
	// awake is the front's answer to answerWhenAwake. No signal has that number.
	awake = 0
)

// request is something that only the front can do.
type request byte

const (
	// answerWhenAwake holds the supervisor back for as long as the front is stopped.
	answerWhenAwake request = iota
	// catchSuspend makes the front pass Ctrl-Z on, and not stop at it.
	catchSuspend
	// suspend stops the front's process group. Its value is the signal.
	suspend
	// dieOfInterrupt makes the front end by SIGINT, when it does end.
	dieOfInterrupt
	// exitNow makes it exit without waiting for the supervisor. Its value is the status.
	exitNow
)

// front is the supervisor's side of the link.
type front struct {
	pid, group int
	// ignored lists the signals that exec's caller ignores.
	ignored []syscall.Signal

	// cancels has the signals that cancel the command, and others the rest. Those to the supervisor itself count too.
	cancels chan syscall.Signal
	others  chan syscall.Signal
	// gone is closed when the front has exited or been killed.
	gone chan struct{}

	link    *os.File
	answers chan struct{}
}

func connectToFront() (*front, error) {
	f := &front{
		cancels: make(chan syscall.Signal, 1),
		others:  make(chan syscall.Signal, 64),
		gone:    make(chan struct{}),
		answers: make(chan struct{}, 1),
	}
	var fd int
	var ignored string
	if _, err := fmt.Sscanf(os.Getenv(linkVariable), linkFormat, &fd, &f.pid, &f.group, &ignored); err != nil {
		return nil, errors.New("only reaperd exec can start " + supervisorName)
	}
	if err := os.Unsetenv(linkVariable); err != nil {
		return nil, err
	}
	f.ignored = parseSignals(ignored)
	syscall.CloseOnExec(fd)
	f.link = os.NewFile(uintptr(fd), "link")

	own := make(chan os.Signal, 64)
	listen(own)
	go func() {
		for received := range own {
			f.sort(received.(syscall.Signal))
		}
	}()
	go f.read()
	return f, nil
}

func (f *front) read() {
	defer close(f.gone)
	messages := bufio.NewReader(f.link)
	for {
		number, err := messages.ReadByte()
		switch {
		case err != nil:
			return
		case number == awake:
			f.answers <- struct{}{}
		default:
			f.sort(syscall.Signal(number))
		}
	}
}

// sort drops a signal whose channel is full, as the kernel drops one that is already pending.
func (f *front) sort(received syscall.Signal) {
	channel := f.others
	if received == syscall.SIGINT || received == syscall.SIGTERM || received == syscall.SIGHUP {
		channel = f.cancels
	}
	select {
	case channel <- received:
	default:
	}
}

// ask does nothing once the front has gone.
func (f *front) ask(what request, value byte) { _, _ = f.link.Write([]byte{byte(what), value}) }

// awaitAwake returns when the front has done all that it was asked, and is not stopped. It is false if the front has gone.
func (f *front) awaitAwake() bool {
	f.ask(answerWhenAwake, 0)
	select {
	case <-f.answers:
		return true
	case <-f.gone:
		return false
	}
}
