package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/tool/remote/wire"
)

// maxAnswer bounds every answer but an export.
const maxAnswer = 1 << 20

var errStrangeAnswer = errors.New("the backend's answer is not that of Pulumi Cloud")

// pathElement is what Pulumi Cloud allows in names and IDs. Anything else could lead a call to another route.
var pathElement = regexp.MustCompile(`^\.*[A-Za-z0-9_-][A-Za-z0-9_.-]*$`)

// StackName is the full name of a stack in Pulumi Cloud.
type StackName struct {
	Organization string
	Project      string
	Stack        string
}

// CloudStack says who holds a stack.
type CloudStack struct {
	// ActiveUpdate is the ID of the latest update, which may have finished.
	ActiveUpdate string
	// Operation is nil if no update is in progress.
	Operation *Operation
}

// Operation is an update in progress.
type Operation struct {
	Kind   string
	Author string
	// Started is in whole seconds, by the service's clock.
	Started time.Time
}

// Cloud is an open Pulumi Cloud, or a service that speaks its API. It has the time limit of a Store, and is not safe for
// concurrent use either.
type Cloud struct{ session *session }

// OpenCloud finds the caller's token for the API at the URL. A token that was issued for another backend is never sent.
func OpenCloud(ctx context.Context, url string) (*Cloud, error) {
	session, _, err := open(ctx, wire.Request{Operation: wire.OpenCloud, URL: url})
	if err != nil {
		return nil, err
	}
	return &Cloud{session: session}, nil
}

// User returns the name under which the caller's updates appear.
func (c *Cloud) User() (string, error) {
	user, err := fetch[struct{ GitHubLogin string }](c, "/api/user")
	if errors.Is(err, fs.ErrNotExist) || (err == nil && user.GitHubLogin == "") {
		return "", errStrangeAnswer
	}
	return user.GitHubLogin, err
}

// DefaultOrganization returns the organization of a stack that is named without one, unless the CLI's own settings choose it.
func (c *Cloud) DefaultOrganization() (string, error) {
	organization, err := fetch[struct{ GitHubLogin string }](c, "/api/user/organizations/default")
	if errors.Is(err, fs.ErrNotExist) || (err == nil && organization.GitHubLogin == "") {
		return c.User()
	}
	return organization.GitHubLogin, err
}

// Stack says who holds a stack.
func (c *Cloud) Stack(name StackName) (CloudStack, error) {
	path, err := stackPath(name)
	if err != nil {
		return CloudStack{}, err
	}
	answer, err := fetch[struct {
		StackName        string
		ActiveUpdate     string
		CurrentOperation *struct {
			Kind    string
			Author  string
			Started int64
		}
	}](c, path)
	if errors.Is(err, fs.ErrNotExist) {
		// Any web server can answer 404. Only the service's own means that there is no such stack.
		if _, userErr := c.User(); userErr != nil {
			return CloudStack{}, userErr
		}
	}
	if err != nil {
		return CloudStack{}, err
	}
	if !strings.EqualFold(answer.StackName, name.Stack) {
		return CloudStack{}, errStrangeAnswer
	}
	stack := CloudStack{ActiveUpdate: answer.ActiveUpdate}
	current := answer.CurrentOperation
	if current != nil {
		stack.Operation = &Operation{Kind: current.Kind, Author: current.Author, Started: time.Unix(current.Started, 0)}
	}
	return stack, nil
}

// UpdateStatus returns "not started", "requested", "running", "succeeded", "failed" or "cancelled".
func (c *Cloud) UpdateStatus(name StackName, id string) (string, error) {
	path, err := stackPath(name, "update", id)
	if err != nil {
		return "", err
	}
	update, err := fetch[struct{ Status string }](c, path)
	if err == nil && update.Status == "" {
		return "", errStrangeAnswer
	}
	return update.Status, err
}

// Export streams the stack's state, as `pulumi stack export` prints it. The stream lasts until the next call.
func (c *Cloud) Export(name StackName) (io.ReadCloser, error) {
	path, err := stackPath(name, "export")
	if err != nil {
		return nil, err
	}
	state, _, err := c.session.get(path)
	return state, err
}

// Cancel ends one update, and no other. It gives ErrChanged if that update has finished.
func (c *Cloud) Cancel(name StackName, id string) error {
	path, err := stackPath(name, "update", id, "cancel")
	if err != nil {
		return err
	}
	_, err = c.session.change(wire.Request{Operation: wire.Post, Key: path})
	return err
}

// Close ends the program.
func (c *Cloud) Close() error {
	c.session.close()
	return nil
}

func stackPath(name StackName, below ...string) (string, error) {
	elements := append([]string{name.Organization, name.Project, name.Stack}, below...)
	for _, element := range elements {
		if !pathElement.MatchString(element) {
			return "", fmt.Errorf("%.64q cannot be a name in Pulumi Cloud", element)
		}
	}
	return "/api/stacks/" + strings.Join(elements, "/"), nil
}

func fetch[Answer any](c *Cloud, path string) (Answer, error) {
	var answer Answer
	body, _, err := c.session.get(path)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, maxAnswer))
	if err != nil {
		return answer, err
	}
	if json.Unmarshal(content, &answer) != nil {
		return answer, errStrangeAnswer // The decoder's own error would quote the answer.
	}
	return answer, nil
}
