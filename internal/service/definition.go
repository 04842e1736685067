package service

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Scope says whose service it is.
type Scope string

// The scopes.
const (
	User   Scope = "user"
	System Scope = "system"
)

// command gives the reaperd command line that applies a verb to this scope's service.
func (s Scope) command(verb string) string {
	if s == System {
		return "sudo reaperd service " + verb + " --system"
	}
	return "reaperd service " + verb
}

// definition is all that differs between two units or two plists.
type definition struct {
	scope      Scope
	executable string
	config     string     // empty leaves the daemon to look in the usual places
	env        []variable // what it needs to find the same places as the user's shell
	writable   string     // a state folder outside the one that the system's unit provides
	logFile    string     // launchd only
}

type variable struct{ name, value string }

// commandLine gives the words that run a reaperd command under the service's configuration.
func (d definition) commandLine(args ...string) []string {
	words := append([]string{d.executable}, args...)
	if d.config != "" {
		words = append(words, "--config", d.config)
	}
	return words
}

// checkText rejects what neither a unit nor XML can carry.
func (d definition) checkText() error {
	texts := []string{d.executable, d.config, d.writable, d.logFile}
	for _, v := range d.env {
		texts = append(texts, v.value)
	}
	for _, text := range texts {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, isUnwritable) {
			return fmt.Errorf("a service file cannot hold the control character or invalid UTF-8 in %q: rename it", text)
		}
	}
	return nil
}

func isUnwritable(r rune) bool {
	const firstNoncharacter, lastNoncharacter = 0xFFFE, 0xFFFF
	return unicode.IsControl(r) || r == firstNoncharacter || r == lastNoncharacter
}

// lines ends each item with a newline, for a placeholder that stands on a line of its own and may come to nothing.
func lines(items ...string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, "\n") + "\n"
}
