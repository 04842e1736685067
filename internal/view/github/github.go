// Package github writes for a GitHub Actions runner. Names from stacks and folders stay text in all that it writes.
package github

import (
	"crypto/rand"
	"fmt"
	"io"
	"strings"

	"github.com/reaperd/reaperd/internal/view"
	"github.com/reaperd/reaperd/internal/view/terminal"
)

// StopCommands makes the runner take the log as plain text until resume is called. Otherwise it obeys a line that starts
// with "::", and "##[" anywhere in a line.
func StopCommands(log io.Writer) (resume func()) {
	token := rand.Text()
	fmt.Fprintf(log, "::stop-commands::%s\n", token)
	return func() { fmt.Fprintf(log, "::%s::\n", token) }
}

// textOf returns lines that hold no control code.
func textOf(section view.JobSection) string {
	var text strings.Builder
	section.Print(terminal.NewPrinter(&text))
	return strings.TrimSuffix(text.String(), "\n")
}

// Annotation returns the command, of one line, that shows the section on the page of the run.
func Annotation(section view.JobSection) string {
	message := strings.NewReplacer("%", "%25", "\n", "%0A").Replace(textOf(section))
	return fmt.Sprintf("::%s title=%s::%s\n", section.Severity, section.Title, message)
}

// Summary returns Markdown. Each section's text is an indented code block, which nothing inside it can close.
func Summary(sections []view.JobSection) string {
	var summary strings.Builder
	for _, section := range sections {
		const indent = "    "
		fmt.Fprintf(&summary, "\n### reaperd: %s\n\n%s%s\n", section.Title, indent, strings.ReplaceAll(textOf(section), "\n", "\n"+indent))
	}
	return summary.String()
}
