package backends

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The mock's two users. Each token belongs to the user whose name it ends with.
const (
	aliceToken = "pul-hunter2-alice"
	bobToken   = "pul-hunter2-bob"
)

// cloudMock is as much of Pulumi Cloud as the real CLI needs for a whole update. One update at a time holds a stack, and keeps
// it until it is completed or cancelled.
type cloudMock struct {
	URL string

	mutex   sync.Mutex
	stacks  map[string]*cloudStack // by ORGANIZATION/PROJECT/STACK
	updates map[string]*cloudUpdate
	// defaultOrganization is empty unless a test sets it.
	defaultOrganization string
	authorizations      []string
}

type cloudStack struct {
	deployment json.RawMessage
	latest     *cloudUpdate
}

type cloudUpdate struct {
	id, stack, kind, author, status string
	started                         time.Time
}

func (s *cloudStack) isHeld() bool { return s.latest != nil && s.latest.status == "running" }

// cloudCall is one request from a known user. Its stack and update are nil unless its route names them.
type cloudCall struct {
	*http.Request
	user   string
	name   string
	stack  *cloudStack
	update *cloudUpdate
}

// A cloudRoute returns a status and a JSON body.
type cloudRoute func(cloudCall) (int, string)

func startCloudMock(t *testing.T) *cloudMock {
	m := &cloudMock{stacks: map[string]*cloudStack{}, updates: map[string]*cloudUpdate{}}
	const stack = "/api/stacks/{organization}/{project}/{stack}"
	const update = stack + "/{kind}/{id}"
	router := http.NewServeMux()
	for pattern, route := range map[string]cloudRoute{
		"GET /api/user":                             m.getUser,
		"GET /api/user/organizations/default":       m.getDefaultOrganization,
		"POST /api/stacks/{organization}/{project}": m.createStack,
		"GET " + stack:                              m.getStack,
		"GET " + stack + "/export":                  m.export,
		"POST " + stack + "/import":                 m.importState,
		"POST " + stack + "/{kind}":                 m.createUpdate,
		"GET " + stack + "/update/{id}":             m.getUpdate,
		"POST " + update:                            m.startUpdate,
		"PATCH " + update + "/checkpoint":           m.saveCheckpoint,
		"POST " + update + "/renew_lease":           answer(`{"token": "lease"}`),
		"POST " + update + "/events/batch":          answer(`{}`),
		"POST " + update + "/complete":              m.complete,
		"POST " + update + "/cancel":                m.cancel,
	} {
		router.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status, body := m.serve(route, r)
			if status >= http.StatusBadRequest {
				body = fmt.Sprintf(`{"code": %d, "message": %q}`, status, http.StatusText(status))
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

func (m *cloudMock) serve(route cloudRoute, r *http.Request) (int, string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	call := cloudCall{Request: r, name: r.PathValue("organization") + "/" + r.PathValue("project") + "/" + r.PathValue("stack")}
	authorization := r.Header.Get("Authorization")
	m.authorizations = append(m.authorizations, authorization)
	switch authorization {
	case "token " + aliceToken, "token " + bobToken:
		call.user = authorization[strings.LastIndex(authorization, "-")+1:]
	case "update-token lease":
	default:
		return http.StatusUnauthorized, ""
	}
	call.stack = m.stacks[call.name]
	call.update = m.updates[r.PathValue("id")]
	if r.PathValue("stack") != "" && call.stack == nil {
		return http.StatusNotFound, ""
	}
	if r.PathValue("id") != "" && (call.update == nil || call.update.stack != call.name) {
		return http.StatusNotFound, ""
	}
	return route(call)
}

func answer(body string) cloudRoute {
	return func(cloudCall) (int, string) { return http.StatusOK, body }
}

// decodeBody returns the zero value for a body that it cannot read.
func decodeBody[Body any](call cloudCall) Body {
	var body Body
	var content io.Reader = call.Body
	if call.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(content)
		if err != nil {
			return body
		}
		content = unzipped
	}
	_ = json.NewDecoder(content).Decode(&body)
	return body
}

func (m *cloudMock) getUser(call cloudCall) (int, string) {
	return http.StatusOK, fmt.Sprintf(`{"githubLogin": %q, "organizations": [{"githubLogin": "acme"}]}`, call.user)
}

func (m *cloudMock) getDefaultOrganization(cloudCall) (int, string) {
	return http.StatusOK, fmt.Sprintf(`{"gitHubLogin": %q}`, m.defaultOrganization)
}

func (m *cloudMock) createStack(call cloudCall) (int, string) {
	name := call.name + decodeBody[struct{ StackName string }](call).StackName
	if m.stacks[name] != nil {
		return http.StatusConflict, ""
	}
	m.stacks[name] = &cloudStack{deployment: json.RawMessage(`{}`)}
	return http.StatusOK, `{}`
}

func (m *cloudMock) getStack(call cloudCall) (int, string) {
	fields := fmt.Sprintf(`"orgName": %q, "projectName": %q, "stackName": %q`,
		call.PathValue("organization"), call.PathValue("project"), call.PathValue("stack"))
	latest := call.stack.latest
	if latest != nil {
		fields += fmt.Sprintf(`, "activeUpdate": %q`, latest.id)
	}
	if call.stack.isHeld() {
		fields += fmt.Sprintf(`, "currentOperation": {"kind": %q, "author": %q, "started": %d}`, latest.kind, latest.author, latest.started.Unix())
	}
	return http.StatusOK, "{" + fields + "}"
}

func (m *cloudMock) export(call cloudCall) (int, string) {
	return http.StatusOK, fmt.Sprintf(`{"version": 3, "deployment": %s}`, call.stack.deployment)
}

func (m *cloudMock) importState(call cloudCall) (int, string) {
	if call.stack.isHeld() {
		return http.StatusConflict, ""
	}
	call.stack.deployment = decodeBody[struct{ Deployment json.RawMessage }](call).Deployment
	update := m.newUpdate(call.name, "import", call.user)
	update.status = "succeeded"
	return http.StatusOK, fmt.Sprintf(`{"updateId": %q}`, update.id)
}

func (m *cloudMock) createUpdate(call cloudCall) (int, string) {
	kind := call.PathValue("kind")
	if !slices.Contains([]string{"update", "preview", "refresh", "destroy"}, kind) {
		return http.StatusNotFound, ""
	}
	if kind != "preview" && call.stack.isHeld() {
		return http.StatusConflict, ""
	}
	return http.StatusOK, fmt.Sprintf(`{"updateID": %q}`, m.newUpdate(call.name, kind, call.user).id)
}

func (m *cloudMock) newUpdate(stack, kind, author string) *cloudUpdate {
	id := fmt.Sprintf("00000000-0000-4000-8000-%012d", len(m.updates)+1)
	m.updates[id] = &cloudUpdate{id: id, stack: stack, kind: kind, author: author, status: "not started"}
	return m.updates[id]
}

func (m *cloudMock) startUpdate(call cloudCall) (int, string) {
	if call.update.kind != "preview" && call.stack.isHeld() {
		return http.StatusConflict, ""
	}
	m.begin(call.update)
	return http.StatusOK, `{"version": 1, "token": "lease"}`
}

func (m *cloudMock) begin(update *cloudUpdate) {
	update.status = "running"
	update.started = time.Now()
	if update.kind != "preview" {
		m.stacks[update.stack].latest = update
	}
}

func (m *cloudMock) getUpdate(call cloudCall) (int, string) {
	return http.StatusOK, fmt.Sprintf(`{"status": %q, "events": []}`, call.update.status)
}

func (m *cloudMock) saveCheckpoint(call cloudCall) (int, string) {
	if call.update.status != "running" {
		return http.StatusForbidden, ""
	}
	call.stack.deployment = decodeBody[struct{ Deployment json.RawMessage }](call).Deployment
	return http.StatusOK, `{}`
}

func (m *cloudMock) complete(call cloudCall) (int, string) {
	return call.update.end(decodeBody[struct{ Status string }](call).Status)
}

func (m *cloudMock) cancel(call cloudCall) (int, string) { return call.update.end("cancelled") }

func (u *cloudUpdate) end(status string) (int, string) {
	if u.status != "running" {
		return http.StatusConflict, ""
	}
	u.status = status
	return http.StatusOK, `{}`
}

// What follows is for the tests, which name a stack in full.

// setState makes the stack if it is missing.
func (m *cloudMock) setState(stack, deployment string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.stacks[stack] == nil {
		m.stacks[stack] = &cloudStack{}
	}
	m.stacks[stack].deployment = json.RawMessage(deployment)
}

// hold starts an update as a CLI would, and returns its ID. The service has then given up on any earlier one.
func (m *cloudMock) hold(stack, author string) string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if earlier := m.stacks[stack].latest; earlier != nil {
		earlier.end("failed")
	}
	update := m.newUpdate(stack, "update", author)
	m.begin(update)
	return update.id
}

// holder returns the ID of the update that holds the stack, or nothing.
func (m *cloudMock) holder(stack string) string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !m.stacks[stack].isHeld() {
		return ""
	}
	return m.stacks[stack].latest.id
}

func (m *cloudMock) setDefaultOrganization(name string) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.defaultOrganization = name
}

// tokensSeen returns each Authorization header that has come, once.
func (m *cloudMock) tokensSeen() []string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(m.authorizations)))
}
