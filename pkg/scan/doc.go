// Package scan reads what is running: processes, and their arguments, sockets and pipes. It decides nothing and sends no
// signal.
//
// A [Scanner] finds the processes that a filter selects. Each scan gives a [Snapshot], which reads any further fact when
// it is asked for. The facts are the types of package proc, and the packages linux and macos read them.
package scan
