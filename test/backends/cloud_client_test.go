package backends

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/tool/remote"
)

var acmeDev = remote.StackName{Organization: "acme", Project: "shop", Stack: "dev"}

func openCloud(t *testing.T, url string) *remote.Cloud {
	t.Helper()
	t.Setenv("PULUMI_BACKEND_URL", url)
	t.Setenv("PULUMI_ACCESS_TOKEN", aliceToken)
	cloud, err := remote.OpenCloud(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, cloud.Close()) })
	return cloud
}

func TestCloudCancelsOnlyTheUpdateThatIsNamed(t *testing.T) {
	mock := startCloudMock(t)
	mock.setState("acme/shop/dev", "{}")
	earlier := mock.hold("acme/shop/dev", "alice")
	latest := mock.hold("acme/shop/dev", "bob")
	cloud := openCloud(t, mock.URL)

	stack, err := cloud.Stack(acmeDev)
	must(t, err)
	if stack.ActiveUpdate != latest || stack.Operation.Author != "bob" || time.Since(stack.Operation.Started).Abs() > time.Hour {
		t.Errorf("got %+v, held by %+v", stack, stack.Operation)
	}
	assertIs(t, cloud.Cancel(acmeDev, earlier), remote.ErrChanged)
	assertIs(t, cloud.Cancel(acmeDev, "unknown"), fs.ErrNotExist)
	if cloud.Cancel(acmeDev, earlier+"/../"+latest) == nil || mock.holder("acme/shop/dev") != latest {
		t.Fatal("another update was cancelled")
	}

	must(t, cloud.Cancel(acmeDev, latest))
	status, err := cloud.UpdateStatus(acmeDev, latest)
	must(t, err)
	stack, err = cloud.Stack(acmeDev)
	must(t, err)
	if status != "cancelled" || stack.Operation != nil {
		t.Errorf("the update is %q, and the stack is held by %+v", status, stack.Operation)
	}
}

func TestCloudExportsALargeState(t *testing.T) {
	mock := startCloudMock(t)
	deployment := `{"padding": "` + strings.Repeat("0123456789", 300_000) + `"}`
	mock.setState("acme/shop/dev", deployment)
	cloud := openCloud(t, mock.URL)
	export, err := cloud.Export(acmeDev)
	must(t, err)
	state, err := io.ReadAll(export)
	must(t, err)
	if string(state) != `{"version": 3, "deployment": `+deployment+"}" {
		t.Errorf("the export differs, and has %d bytes", len(state))
	}
	_, err = cloud.Stack(remote.StackName{Organization: "acme", Project: "shop", Stack: "typo"})
	assertIs(t, err, fs.ErrNotExist)
}

func TestCloudDefaultOrganizationFallsBackToTheUser(t *testing.T) {
	mock := startCloudMock(t)
	cloud := openCloud(t, mock.URL)
	for configured, want := range map[string]string{"": "alice", "acme": "acme"} {
		mock.setDefaultOrganization(configured)
		if got, err := cloud.DefaultOrganization(); got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestATokenGoesOnlyToItsOwnBackend(t *testing.T) {
	const other = "http://127.0.0.1:1"
	// THIS stands for the backend that is opened. PULUMI_ACCESS_TOKEN is always Alice's.
	for name, c := range map[string]struct {
		backendVariable, login string
		want                   []string
	}{
		"the variable names it":      {backendVariable: "THIS/", want: []string{aliceToken}},
		"the variable names another": {backendVariable: other, login: `{"current": "THIS"}`},
		"it is the current login":    {login: `{"current": "THIS"}`, want: []string{aliceToken}},
		"another is current":         {login: `{"current": "` + other + `", "accessTokens": {"` + other + `": "` + bobToken + `"}}`},
		"there is no login":          {},
		"the login is encrypted":     {login: `{"$pulumiSecureStore": 1}`},
		"it is an earlier login": {
			login: `{"current": "` + other + `", "accounts": {"THIS": {"accessToken": "` + bobToken + `"}}}`, want: []string{bobToken},
		},
		"its stored token has expired": {
			login: `{"current": "THIS", "accounts": {"THIS": {"accessToken": "expired"}}}`, want: []string{"expired", aliceToken},
		},
	} {
		t.Run(name, func(t *testing.T) {
			mock := startCloudMock(t)
			home := t.TempDir()
			writeFile(t, filepath.Join(home, "credentials.json"), strings.ReplaceAll(c.login, "THIS", mock.URL))
			t.Setenv("PULUMI_HOME", home)
			t.Setenv("PULUMI_BACKEND_URL", strings.ReplaceAll(c.backendVariable, "THIS", mock.URL))
			t.Setenv("PULUMI_ACCESS_TOKEN", aliceToken)

			cloud, err := remote.OpenCloud(t.Context(), mock.URL)
			if c.want == nil {
				assertIs(t, err, remote.ErrNoCredentials)
				return
			}
			must(t, err)
			defer cloud.Close()
			_, err = cloud.User()
			must(t, err)
			if seen := mock.tokensSeen(); !slices.EqualFunc(seen, c.want, func(header, token string) bool { return header == "token "+token }) {
				t.Errorf("the backend saw %q, want %q", seen, c.want)
			}
		})
	}
}

func TestATokenDoesNotFollowARedirect(t *testing.T) {
	elsewhere := startCloudMock(t)
	redirector := httptest.NewServer(http.RedirectHandler(elsewhere.URL+"/api/user", http.StatusTemporaryRedirect))
	defer redirector.Close()
	_, err := openCloud(t, redirector.URL).User()
	assertContains(t, fmt.Sprint(err), "HTTP 307")
	if seen := elsewhere.tokensSeen(); len(seen) > 0 {
		t.Errorf("the other service saw %q", seen)
	}
}
