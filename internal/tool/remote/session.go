// Package remote reaches buckets and Pulumi Cloud through the program reaperd-remote, so that reaperd itself links no cloud
// library. It knows keys and REST calls, and nothing of what a lock or a checkpoint means.
//
// The program runs with the caller's credentials. Never open a backend that another user's run named: its URL could send
// those credentials anywhere. The daemon opens none.
//
// Every error is one short line that holds no secret.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/tool/remote/wire"
)

// Program is the name of the second program.
const Program = "reaperd-remote"

// patience is how long one open backend may keep its caller waiting, over all calls together.
const patience = 12 * time.Second

// exitWait is how long the program has to wind down before it is killed.
const exitWait = time.Second

// The errors to test for, beside fs.ErrNotExist for a key, stack or update that is surely not there.
var (
	ErrNotInstalled  = errors.New(Program + " is not installed beside reaperd or on PATH")
	ErrNoCredentials = errors.New("there are no credentials for the backend")
	ErrTimeout       = errors.New("the backend did not answer in time")
	// ErrChanged means that nothing was done, because the key or the update is no longer as it was read.
	ErrChanged = errors.New("it has changed since it was read")
)

var errProgramFailed = errors.New(Program + " ended without an answer")

// Find returns the path of the program. The one beside reaperd comes first, because it is of the same release.
func Find() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), Program)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(Program)
	if err != nil {
		return "", ErrNotInstalled
	}
	return path, nil
}

// session is one run of the program. It is not safe for concurrent use.
type session struct {
	ctx       context.Context
	stop      context.CancelFunc
	command   *exec.Cmd
	requests  *json.Encoder
	output    *os.File
	responses *json.Decoder

	timeLeft time.Duration
	// broken is set once a request has gone unanswered, since the next response might then belong to that one.
	broken error
	// reading is the one stream that the program has open.
	reading *stream
}

// open starts the program and has it open a backend.
func open(ctx context.Context, request wire.Request) (*session, wire.Response, error) {
	s, err := start(ctx)
	if err != nil {
		return nil, wire.Response{}, err
	}
	response, err := s.call(request)
	if err != nil {
		s.close()
		return nil, wire.Response{}, err
	}
	return s, response, nil
}

func start(ctx context.Context) (*session, error) {
	path, err := Find()
	if err != nil {
		return nil, err
	}
	output, programOutput, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer programOutput.Close()

	ctx, stop := context.WithCancel(ctx)
	command := exec.CommandContext(ctx, path, "serve")
	command.Stdout = programOutput
	// In a session of its own it has no terminal, so no credential helper can prompt. Its stderr is dropped, because the
	// libraries' messages can hold signed URLs.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := command.StdinPipe()
	if err == nil {
		command.Cancel = input.Close
		command.WaitDelay = exitWait
		err = command.Start()
	}
	if err != nil {
		stop()
		output.Close()
		return nil, fmt.Errorf("cannot start %s: %w", Program, err)
	}
	return &session{
		ctx: ctx, stop: stop, command: command,
		requests: json.NewEncoder(input), output: output, responses: json.NewDecoder(output),
		timeLeft: patience,
	}, nil
}

func (s *session) close() {
	s.stop()
	_ = s.command.Wait() // Every outcome that matters has come as a response.
	s.output.Close()
}

func (s *session) call(request wire.Request) (wire.Response, error) {
	if s.broken != nil {
		return wire.Response{}, s.broken
	}
	response, err := s.exchange(request)
	switch {
	case err == nil && response.Failure == nil:
		return response, nil
	case s.ctx.Err() != nil:
		s.broken = s.ctx.Err()
	case err == nil:
		return wire.Response{}, failure{response: response.Failure}
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.broken = ErrTimeout
	default:
		s.broken = errProgramFailed
	}
	return wire.Response{}, s.broken
}

// change makes a call that alters the backend. It gets the whole time limit, because one that is cut off has an unknown outcome.
func (s *session) change(request wire.Request) (wire.Response, error) {
	s.timeLeft = patience
	return s.call(request)
}

func (s *session) exchange(request wire.Request) (wire.Response, error) {
	var response wire.Response
	deadline := time.Now().Add(s.timeLeft)
	defer func() { s.timeLeft = time.Until(deadline) }()
	if err := s.output.SetReadDeadline(deadline); err != nil {
		return response, err
	}
	request.Version = wire.Version
	if err := s.requests.Encode(request); err != nil {
		return response, err
	}
	err := s.responses.Decode(&response)
	return response, err
}

// failure gives the program's failures their place among Go's errors.
type failure struct{ response *wire.Failure }

func (f failure) Error() string { return f.response.Message }

func (f failure) Unwrap() error {
	switch f.response.Kind {
	case wire.NotFound:
		return fs.ErrNotExist
	case wire.Changed:
		return ErrChanged
	case wire.NoCredentials:
		return ErrNoCredentials
	}
	return nil
}

// get begins to read a key. That ends any earlier stream.
func (s *session) get(key string) (io.ReadCloser, Object, error) {
	s.reading = nil
	response, err := s.call(wire.Request{Operation: wire.Get, Key: key})
	if err != nil {
		return nil, Object{}, err
	}
	s.reading = &stream{session: s}
	return s.reading, response.Object, nil
}

// stream fetches a key part by part, so that a large state is never in memory whole.
type stream struct {
	session *session
	unread  []byte
	ended   bool
}

func (r *stream) Read(buffer []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.ended {
			return 0, io.EOF
		}
		if r.session.reading != r {
			return 0, fs.ErrClosed
		}
		response, err := r.session.call(wire.Request{Operation: wire.Read})
		if err != nil {
			return 0, err
		}
		r.unread = response.Data
		r.ended = response.End
	}
	copied := copy(buffer, r.unread)
	r.unread = r.unread[copied:]
	return copied, nil
}

func (r *stream) Close() error {
	if r.session.reading == r {
		r.session.reading = nil
	}
	return nil
}
