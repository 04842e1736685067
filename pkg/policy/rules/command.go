package rules

import (
	"slices"
	"strings"
)

// command is a command line as its interpreter would read it.
type command struct {
	title   string   // argv[0], which is the whole line if the process has rewritten it
	args    []string // all but argv[0]
	program string
	script  string
	module  string
	// rest is what follows the script or the module.
	rest []string
	// interpreted is set when the program is a known interpreter. Otherwise script is only a guess: the first operand.
	interpreted bool
	inline      bool // the code is in the arguments, or comes from stdin
	debugger    bool
}

// interpreter describes the options that come before a script.
type interpreter struct {
	names Globs
	// inline lists the options with which no script file is run, such as node's -e.
	inline []string
	// valued lists the options that take the next word as their value. If one is missing here, its value is taken for
	// the script, and the process then matches no rule.
	valued []string
	// clustered is set where "-ec" means "-e -c".
	clustered bool
}

var (
	javaScript = interpreter{
		names:  Globs{"node", "nodejs", "node[0-9]*", "node-[0-9]*", "bun"},
		inline: []string{"-", "-e", "--eval", "-p", "--print", "-pe", "-c", "--check", "--test", "--run"},
		valued: []string{
			"-r", "--require", "--import", "--preload", "--loader", "--experimental-loader", "-C", "--conditions",
			"--env-file", "--env-file-if-exists", "--title", "--inspect-port", "--debug-port", "--inspect-publish-uid",
			"--input-type", "--experimental-default-type", "--experimental-specifier-resolution", "--experimental-policy",
			"--experimental-config-file", "--unhandled-rejections", "--dns-result-order", "--disable-warning",
			"--disable-proto", "--redirect-warnings", "--diagnostic-dir", "--icu-data-dir", "--openssl-config",
			"--max-http-header-size", "--max-old-space-size-percentage", "--v8-pool-size", "--secure-heap",
			"--secure-heap-min", "--cpu-prof-dir", "--cpu-prof-name", "--cpu-prof-interval", "--heap-prof-dir",
			"--heap-prof-name", "--heap-prof-interval", "--heapsnapshot-signal", "--heapsnapshot-near-heap-limit",
			"--report-dir", "--report-directory", "--report-filename", "--report-signal", "--tls-cipher-list",
			"--tls-keylog", "--trace-event-categories", "--trace-event-file-pattern", "--use-largepages", "--watch-path",
			"--allow-fs-read", "--allow-fs-write", "--localstorage-file", "--snapshot-blob",
			"--network-family-autoselection-attempt-timeout", "--cwd", "--config", "--tsconfig-override",
		},
	}
	python = interpreter{
		names:     Globs{"python", "python[0-9]*", "Python", "pypy*"},
		inline:    []string{"-", "-c"},
		valued:    []string{"-m", "-W", "-X", "--check-hash-based-pycs"},
		clustered: true,
	}
	debugpy = interpreter{valued: []string{"-m", "--listen", "--connect", "--log-to"}}
	shell   = interpreter{
		names:     Globs{"sh", "bash", "dash", "ash", "zsh", "ksh"},
		inline:    []string{"-c", "-s", "-n"},
		valued:    []string{"-o", "-O", "--rcfile", "--init-file"},
		clustered: true,
	}
)

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func isFlag(word string) bool { return strings.HasPrefix(word, "-") }

func parseCommand(argv []string) command {
	if len(argv) == 0 {
		return command{}
	}
	c := command{title: argv[0], program: baseName(argv[0]), args: argv[1:], interpreted: true}
	switch {
	case javaScript.names.Match(c.program):
		c.findScript(javaScript, c.args)
		if c.program == "bun" && c.script == "run" {
			c.findScript(javaScript, c.rest)
		}
	case python.names.Match(c.program):
		c.findScript(python, c.args)
		if c.module == "debugpy" {
			c.debugger = true
			c.findScript(debugpy, c.rest)
		}
	case shell.names.Match(c.program):
		c.findScript(shell, c.args)
	default:
		c.interpreted = false
		c.debugger = c.program == "dlv"
		c.findScript(interpreter{}, c.args)
	}
	return c
}

func (c *command) findScript(language interpreter, words []string) {
	c.script = ""
	c.module = ""
	c.rest = nil
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if word == "--" && len(words) > 0 {
			c.script = words[0]
			c.rest = words[1:]
			return
		}
		if !isFlag(word) {
			c.script = word
			c.rest = words
			return
		}
		option, value, hasValue := language.split(word)
		switch option {
		case "--inspect", "--inspect-brk", "--inspect-wait":
			c.debugger = c.debugger || c.interpreted
		}
		if slices.Contains(language.inline, option) {
			c.inline = true
			return
		}
		if !slices.Contains(language.valued, option) {
			continue
		}
		if !hasValue && len(words) > 0 {
			value = words[0]
			words = words[1:]
		}
		if option == "-m" {
			c.module = value
			c.rest = words
			return
		}
	}
}

// split separates an option from a value in the same word. For a cluster such as "-ec", it returns the first option
// that is inline or takes a value.
func (i interpreter) split(word string) (option, value string, hasValue bool) {
	if !i.clustered || strings.HasPrefix(word, "--") {
		return strings.Cut(word, "=")
	}
	for at := 1; at < len(word); at++ {
		for _, options := range [...][]string{i.inline, i.valued} {
			for _, option := range options {
				if len(option) == 2 && option[1] == word[at] {
					return option, word[at+1:], at+1 < len(word)
				}
			}
		}
	}
	return word, "", false
}

// isShell reports whether the program is a shell. That includes a login shell, whose name starts with a dash.
func (c *command) isShell() bool { return IsShell(c.program) }

// IsShell reports whether a program of that name is a shell.
func IsShell(name string) bool { return shell.names.Match(strings.TrimPrefix(name, "-")) }

// isShellForOneCommand tells a shell that runs a script or -c from one that a person or a login has started.
func (c *command) isShellForOneCommand() bool {
	if !shell.names.Match(c.program) || (c.script == "" && !c.inline) {
		return false
	}
	for _, word := range c.args {
		if word == c.script {
			break
		}
		short := isFlag(word) && !strings.HasPrefix(word, "--")
		if word == "--login" || (short && strings.ContainsAny(word, "ils")) {
			return false
		}
		if short && strings.Contains(word, "c") {
			break
		}
	}
	return true
}
