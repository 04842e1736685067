package scan_test

import (
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan"
)

// This finds the program that is running the example, by its arguments.
func ExampleScanner() {
	scanner, err := scan.New()
	if err != nil {
		log.Fatal(err)
	}
	scanner.Watch(func(args []string, _ string) bool { return slices.Equal(args, os.Args) })

	snapshot, err := scanner.Scan()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("found:", slices.Contains(snapshot.Watched(), os.Getpid()))

	self, err := snapshot.Process(os.Getpid())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("knows its parent:", self.PPID == os.Getppid())
	// Output:
	// found: true
	// knows its parent: true
}
