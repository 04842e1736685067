// Command reaperd-remote reads buckets and Pulumi Cloud for `reaperd recover` and `reaperd unlock`. It is a program of its own so
// that the daemon links no cloud library. It knows keys and REST calls, and leaves their meaning to reaperd.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/reaperd/reaperd/internal/report"
)

const usage = `reaperd-remote reads buckets and Pulumi Cloud for "reaperd recover" and "reaperd unlock", which start it themselves.
Keep it beside reaperd, or on PATH.

Usage:
  reaperd-remote version
`

func main() {
	switch strings.Join(os.Args[1:], " ") {
	case "serve":
		requests := os.Stdin
		responses := os.Stdout
		// The AWS library hands os.Stdin to a credential_process, which would then swallow requests.
		null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		if err != nil {
			fmt.Fprintln(os.Stderr, "reaperd-remote:", err)
			os.Exit(1)
		}
		os.Stdin = null
		os.Stdout = null
		serve(requests, responses)
	case "version", "--version":
		fmt.Println("reaperd-remote", report.Version())
	case "help", "--help", "-h":
		fmt.Print(usage)
	default:
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
}
