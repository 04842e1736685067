package service

import (
	_ "embed"
	"regexp"
	"strings"
)

var (
	//go:embed templates/systemd.service
	unitTemplate string
	//go:embed templates/systemd-system.part
	systemUnitPart string
	//go:embed templates/systemd-user.part
	userUnitPart string
)

// renderUnit writes the systemd unit.
func renderUnit(d definition) string {
	part := userUnitPart
	if d.scope == System {
		part = systemUnitPart
	}
	var environment, writable []string
	for _, v := range d.env {
		environment = append(environment, "Environment="+unitWord(v.name+"="+v.value))
	}
	if d.writable != "" {
		writable = append(writable, "ReadWritePaths="+unitWord(d.writable))
	}
	// One pass over the values, so that a path which looks like a placeholder stays a path.
	return strings.NewReplacer(
		"@RUN@", execLine(d.commandLine("run")),
		"@CHECK@", execLine(d.commandLine("config", "check")),
		"@ENVIRONMENT@\n", lines(environment...),
		"@WRITABLE@\n", lines(writable...),
	).Replace(strings.Replace(unitTemplate, "@SCOPE@\n", part, 1))
}

// execLine quotes a command. systemd expands $ in the arguments but not in the program's path.
func execLine(words []string) string {
	if strings.ContainsAny(words[0], `"'\$`) {
		// systemd refuses a quote or backslash in the program's path however it is quoted, and would expand a $ in argv[0].
		words = append([]string{"/bin/sh", "-c", `exec "$0" "$@"`}, words...)
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = unitWord(strings.ReplaceAll(word, "$", "$$"))
	}
	return strings.Join(quoted, " ")
}

func unitWord(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-="
	if strings.Trim(word, plain) == "" {
		return word
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`).Replace(word) + `"`
}

// configInUnit finds the file that renderUnit passed to --config, or "".
func configInUnit(unit string) string {
	const word = `(?:"(?:[^"\\\n]|\\.)*"|[^" \n]+)`
	match := regexp.MustCompile(`(?m)^ExecStart=(?:` + word + ` +)+?--config[ =](` + word + `)`).FindStringSubmatch(unit)
	if match == nil {
		return ""
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`, `"`, ``, `%%`, `%`, `$$`, `$`).Replace(match[1])
}
