package inspector

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

const (
	// dialPatience can be short, since a thread of the inspector's own answers even while the program is busy.
	dialPatience = 3 * time.Second
	// turnPatience is how long the port stays open to see the event loop turn.
	turnPatience = 500 * time.Millisecond
	maxAnswer    = 8 << 20
)

// The program's own words are never passed on: an exception's message can hold a secret.
var (
	errQuestionFailed   = errors.New("the question failed inside the program")
	errUnreadableAnswer = errors.New("the program's answer could not be read")
	errNotAnInspector   = errors.New("what listens there is not Node's inspector")
)

// session is one connection to an inspector.
type session struct {
	socket *websocket.Conn
	// local is the address of this end.
	local  netip.AddrPort
	lastID atomic.Int32
}

// dial connects to the address and to nothing else, whatever proxy is set and whatever the listener answers.
func dial(ctx context.Context, address netip.AddrPort) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	s := &session{}
	connect := func(ctx context.Context, _, _ string) (net.Conn, error) {
		connection, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
		if err != nil {
			return nil, err
		}
		s.local = connection.LocalAddr().(*net.TCPAddr).AddrPort()
		return connection, nil
	}
	client := &http.Client{Transport: &http.Transport{DialContext: connect, DisableKeepAlives: true}}
	target, err := findTarget(ctx, client, address)
	if err != nil {
		return nil, err
	}
	endpoint := url.URL{Scheme: "ws", Host: address.String(), Path: "/" + target}
	s.socket, _, err = websocket.Dial(ctx, endpoint.String(), &websocket.DialOptions{HTTPClient: client})
	if err != nil {
		return nil, errNotAnInspector
	}
	s.socket.SetReadLimit(maxAnswer)
	return s, nil
}

// findTarget returns the random name under which the inspector accepts a WebSocket.
func findTarget(ctx context.Context, client *http.Client, address netip.AddrPort) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address.String()+"/json/list", nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", errNotAnInspector
	}
	defer response.Body.Close()
	var targets []struct{ ID, Type string }
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&targets)
	if err != nil || len(targets) != 1 || targets[0].Type != "node" {
		return "", errNotAnInspector
	}
	return targets[0].ID, nil
}

type request struct {
	ID     int32      `json:"id"`
	Method string     `json:"method"`
	Params evaluation `json:"params"`
}

type evaluation struct {
	Expression    string `json:"expression"`
	ReturnByValue bool   `json:"returnByValue"`
	// AwaitPromise puts off the answer, whatever the value, until the code that is running has returned.
	AwaitPromise bool `json:"awaitPromise"`
	// WithRequire makes `require` a global for the length of the evaluation.
	WithRequire bool `json:"includeCommandLineAPI"`
}

type reply struct {
	ID     int32
	Error  json.RawMessage
	Result struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
}

// evaluate runs JavaScript in the program, and returns its value as JSON.
func (s *session) evaluate(ctx context.Context, what evaluation) (json.RawMessage, error) {
	id, err := s.send(ctx, what)
	if err != nil {
		return nil, lost(ctx)
	}
	for {
		var answer reply
		if err := wsjson.Read(ctx, s.socket, &answer); err != nil {
			return nil, lost(ctx)
		}
		if answer.ID != id {
			continue // an event
		}
		if answer.Error != nil || answer.Result.ExceptionDetails != nil {
			return nil, errQuestionFailed
		}
		return answer.Result.Result.Value, nil
	}
}

func (s *session) send(ctx context.Context, what evaluation) (id int32, err error) {
	id = s.lastID.Add(1)
	return id, wsjson.Write(ctx, s.socket, request{ID: id, Method: "Runtime.evaluate", Params: what})
}

func lost(ctx context.Context) error {
	if ctx.Err() != nil {
		return fmt.Errorf("the program did not answer: %w", context.Cause(ctx))
	}
	return errors.New("the program ended the connection")
}

// closePort asks the inspector to stop, and hangs up. The connection ends before an answer can come, so only the
// process's sockets show whether it worked.
//
// Node acts on one SIGUSR1 twice: by interrupting the code that runs, and at the next turn of its event loop. So a port
// that is closed during a long computation opens again afterwards. forGood reports that the loop has turned.
func (s *session) closePort(ctx context.Context) (forGood bool) {
	awaitWholeTurn := evaluation{Expression: "new Promise((resolve) => setImmediate(() => setImmediate(resolve)))", AwaitPromise: true}
	stopInspector := evaluation{Expression: "process._debugEnd()"}
	defer s.hangUp()
	impatience := time.AfterFunc(turnPatience, func() { _, _ = s.send(ctx, stopInspector) })
	_, err := s.evaluate(ctx, awaitWholeTurn)
	if impatience.Stop() {
		_, _ = s.evaluate(ctx, stopInspector)
	}
	return err == nil
}

// hangUp matters even after a failure: Node does not exit while a client is attached.
func (s *session) hangUp() { _ = s.socket.CloseNow() }
