package service

import (
	_ "embed"
	"html"
	"regexp"
	"strings"
)

const launchdLabel = "io.github.reaperd"

//go:embed templates/launchd.plist
var plistTemplate string

// renderPlist writes the launchd job. launchd expands nothing, so XML's escapes are all that it needs.
func renderPlist(d definition) string {
	var arguments, environment []string
	for _, word := range d.commandLine("service", "run", "--log-file", d.logFile) {
		arguments = append(arguments, "\t\t<string>"+html.EscapeString(word)+"</string>")
	}
	if len(d.env) > 0 {
		environment = append(environment, "\t<key>EnvironmentVariables</key>", "\t<dict>")
		for _, v := range d.env {
			environment = append(environment, "\t\t<key>"+v.name+"</key>", "\t\t<string>"+html.EscapeString(v.value)+"</string>")
		}
		environment = append(environment, "\t</dict>")
	}
	return strings.NewReplacer(
		"@LABEL@", launchdLabel,
		"@ARGUMENTS@\n", lines(arguments...),
		"@ENVIRONMENT@\n", lines(environment...),
		"@LOG@", html.EscapeString(d.logFile),
	).Replace(plistTemplate)
}

// configInPlist finds the file that renderPlist passed to --config, or "".
func configInPlist(plist string) string {
	match := regexp.MustCompile(`<string>--config</string>\s*<string>([^<]*)</string>`).FindStringSubmatch(plist)
	if match == nil {
		return ""
	}
	return html.UnescapeString(match[1])
}
