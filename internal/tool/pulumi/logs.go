package pulumi

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// logTime is the form of the time in a log's name. It is the CLI's local time.
const logTime = "20060102T150405"

// logPattern matches STACK-TIME.log, and under Pulumi Cloud STACK-TIME-UPDATE.log.
var logPattern = regexp.MustCompile(`^(.+)-(\d{8}T\d{6})(?:-(.+))?\.log$`)

// logName is what the name of a log says. Recent CLIs keep a log of each command in the user's Pulumi home, and name it when
// they have loaded the stack, and again when Pulumi Cloud lets an update begin. Their content is never read.
type logName struct {
	// stack is the stack's full name.
	stack    string
	opened   time.Time
	updateID string
}

// logsOf lists the logs that the run's user has. It returns false if their CLI is not known to keep logs.
func logsOf(run *report.Run, zone *time.Location) ([]logName, bool) {
	entries, _ := storage.Folder{Path: run.Backend.Home, UID: run.UID}.List("logs") // Without them, the stricter proof applies.
	var logs []logName
	for _, entry := range entries {
		match := logPattern.FindStringSubmatch(storage.Name(entry))
		// A command that has loaded no stack has the program's name in that place, and its pid in place of an update.
		if match == nil || (match[1] == name && match[3] != "") {
			continue
		}
		opened, err := time.ParseInLocation(logTime, match[2], zone)
		if err == nil {
			logs = append(logs, logName{stack: strings.ReplaceAll(match[1], "+", "/"), opened: opened, updateID: match[3]})
		}
	}
	return logs, len(entries) > 0
}

// ownLog returns the stack's last log from before the run's plugins started. It returns false if those plugins could as well be
// of the CLI that has another log. Containers often share a home, so a log's CLI may be running where reaperd cannot see it.
func ownLog(run *tool.Run, logs []logName, fullName string, host tool.Host) (logName, bool) {
	latest := run.PluginsStarted.Add(startRounding)
	var own logName
	for _, log := range logs {
		if log.stack == fullName && log.opened.After(own.opened) && !log.opened.After(latest) {
			own = log
		}
	}
	if !run.Executed {
		// The CLI starts a language host before it names its log, and leaves that host behind when a lock turns it away.
		latest = run.PluginsStarted.Add(pluginsFollow)
	}
	earliest := own.opened
	if isBetween(own.opened, run.PluginsStarted.Add(-longestPreview), run.PluginsStarted.Add(-pluginsFollow)) {
		// Plugins that start this late follow a preview or a prompt. An earlier CLI may have been waiting at its own
		// prompt, and its lock may have been removed by hand since it crashed.
		earliest = run.PluginsStarted.Add(-longestPreview)
	}
	isRival := func(log logName) bool {
		if log.stack == fullName {
			return log != own && isBetween(log.opened, own.opened, latest)
		}
		if !isBetween(log.opened, earliest, latest) {
			return false
		}
		isOfProject := path.Dir(log.stack) == path.Dir(fullName)
		return isOfProject && run.Stack == "" && !isOfRunningCLI(log, run, host)
	}
	return own, own.stack != "" && !slices.ContainsFunc(logs, isRival)
}

// isOfRunningCLI reports whether a log of the run's project is that of a CLI which still runs, and so has left no orphans.
func isOfRunningCLI(log logName, run *tool.Run, host tool.Host) bool {
	return slices.ContainsFunc(host.Running, func(live tool.Run) bool {
		isOfStack := live.UID == run.UID && live.Project == run.Project && live.Stack == path.Base(log.stack)
		return isOfStack && isBetween(log.opened, live.Started.Add(-startRounding), live.Started.Add(lockFollows))
	})
}
