//go:build manual

package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// With the tag "manual", `reaperd manual DIR` writes the man pages and completions for the packages.
// The tag keeps the generator, and its Markdown parser, out of the binary that ships.
func init() {
	if len(os.Args) == 3 && os.Args[1] == "manual" {
		os.Exit(exitCode(writeManual(os.Args[2])))
	}
}

func writeManual(dir string) error {
	root := newRootCommand()
	root.InitDefaultCompletionCmd()
	pages := filepath.Join(dir, "man")
	completions := filepath.Join(dir, "completions")
	// The folders are emptied, so that the page of a command that has been removed does not ship.
	for _, folder := range []string{pages, completions} {
		if err := os.RemoveAll(folder); err != nil {
			return err
		}
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	if err := root.GenBashCompletionFileV2(filepath.Join(completions, "reaperd.bash"), true); err != nil {
		return err
	}
	if err := root.GenZshCompletionFile(filepath.Join(completions, "_reaperd")); err != nil {
		return err
	}
	if err := root.GenFishCompletionFile(filepath.Join(completions, "reaperd.fish"), true); err != nil {
		return err
	}
	return writePages(root, pages)
}

func writePages(cmd *cobra.Command, dir string) error {
	cmd.DisableAutoGenTag = true
	// cobra reads the help as Markdown, which would swallow the stars of a glob and anything in angle brackets.
	cmd.Long = escapeMarkdown(cmd.Long)
	var page bytes.Buffer
	compressor := gzip.NewWriter(&page)
	header := &doc.GenManHeader{Section: "1", Source: "reaperd", Manual: "reaperd manual"}
	if err := doc.GenMan(cmd, header, compressor); err != nil {
		return err
	}
	if err := compressor.Close(); err != nil {
		return err
	}
	name := strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".1.gz"
	if err := os.WriteFile(filepath.Join(dir, name), page.Bytes(), 0o644); err != nil {
		return err
	}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			if err := writePages(child, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// escapeMarkdown leaves alone the lines that a tab makes a code block.
func escapeMarkdown(text string) string {
	escaper := strings.NewReplacer(`*`, `\*`, `<`, `\<`, `_`, `\_`)
	var out strings.Builder
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "\t") {
			line = escaper.Replace(line)
		}
		out.WriteString(line)
	}
	return out.String()
}
