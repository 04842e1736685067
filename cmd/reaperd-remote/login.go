package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/user"
	"path/filepath"

	"github.com/reaperd/reaperd/internal/tool/remote"
)

const publicCloud = "https://api.pulumi.com"

var (
	errNotLoggedIn    = noCredentials("you are not logged in to this backend")
	errTokenForOther  = noCredentials("you are not logged in to this backend, and PULUMI_ACCESS_TOKEN is sent to it only if PULUMI_BACKEND_URL names it")
	errEncryptedLogin = noCredentials("your Pulumi login is encrypted; set PULUMI_BACKEND_URL and PULUMI_ACCESS_TOKEN for this backend")
)

// login is the caller's credentials.json, which the Pulumi CLI writes.
type login struct {
	Current      string
	AccessTokens map[string]string
	Accounts     map[string]account
	Encrypted    json.RawMessage `json:"$pulumiSecureStore"`
}

type account struct {
	AccessToken string
	// Insecure is set by `pulumi login --insecure`, for a service with a certificate of its own making.
	Insecure bool
}

// readLogin returns an empty login if the file is missing or damaged.
func readLogin() login {
	folder := cmp.Or(os.Getenv("PULUMI_CREDENTIALS_PATH"), os.Getenv("PULUMI_HOME"))
	if folder == "" {
		caller, err := user.Current() // The CLI asks the user database, and not $HOME.
		if err != nil {
			return login{}
		}
		folder = filepath.Join(caller.HomeDir, ".pulumi")
	}
	var stored login
	content, err := os.ReadFile(filepath.Join(folder, "credentials.json"))
	if err != nil || json.Unmarshal(content, &stored) != nil {
		return login{}
	}
	return stored
}

func (l login) accountFor(backend string) account {
	for address, stored := range l.Accounts {
		if isBackend(address, backend) {
			return stored
		}
	}
	for address, token := range l.AccessTokens { // Old CLIs wrote only these.
		if isBackend(address, backend) {
			return account{AccessToken: token}
		}
	}
	return account{}
}

// tokensFor returns the tokens to try, in order.
//
// PULUMI_ACCESS_TOKEN does not say whom it is for, and the run may have used another backend than the caller does now. So it goes
// only where the caller's own `pulumi` would send it, and only after a token that the login holds for that very backend.
func (l login) tokensFor(backend string) ([]string, error) {
	var tokens []string
	stored := l.accountFor(backend).AccessToken
	if stored != "" {
		tokens = append(tokens, stored)
	}
	given := os.Getenv("PULUMI_ACCESS_TOKEN")
	if given != "" && isBackend(l.currentBackend(), backend) {
		tokens = append(tokens, given)
	}
	switch {
	case len(tokens) > 0:
		return tokens, nil
	case l.Encrypted != nil:
		return nil, errEncryptedLogin
	case given != "":
		return nil, errTokenForOther
	}
	return nil, errNotLoggedIn
}

// currentBackend is empty if it cannot be known.
func (l login) currentBackend() string {
	named := cmp.Or(os.Getenv("PULUMI_BACKEND_URL"), l.Current)
	if named != "" || l.Encrypted != nil {
		return named
	}
	return cmp.Or(os.Getenv("PULUMI_API"), publicCloud)
}

// isBackend compares any spelling of a URL with a clean one.
func isBackend(address, backend string) bool {
	clean, err := remote.CleanURL(address)
	return err == nil && clean == backend
}
