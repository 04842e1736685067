package verdict

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// provedBeforeSignal replaces the check of the pipes after the first signal. A process that is shutting down closes or
// redirects its streams, and that must not save it.
var provedBeforeSignal = Held("it was proved an orphan before it was first signalled")

func streamName(fd int) string {
	names := [...]string{"stdin", "stdout", "stderr"}
	if fd < len(names) {
		return names[fd]
	}
	return "descriptor " + strconv.Itoa(fd)
}

// pipesClosed checks that the process was started with pipes, and that whoever held their far ends has gone.
func (s *subject) pipesClosed() Condition {
	if s.tree.signalled {
		return provedBeforeSignal
	}
	streams, err := s.Streams(s.process.PID)
	if err != nil {
		return Unreadable("its standard streams", err)
	}
	evidence := "nothing is left at the other end of its pipes"
	for fd, stream := range streams {
		if fd == 0 && stream.Kind == proc.Inert {
			continue // a program's stdin is /dev/null
		}
		condition := s.leadsNowhere(fd, stream)
		if condition.Result != Holds {
			return condition
		}
		if !stream.Lost {
			evidence = "its pipes lead only to other orphans"
		}
	}
	return Held(evidence)
}

// pipesLost checks the streams that the rule names, and no other.
func (s *subject) pipesLost() Condition {
	if s.tree.signalled {
		return provedBeforeSignal
	}
	var names []string
	for _, fd := range s.process.Rule().Lost {
		condition := s.streamLeadsNowhere(fd)
		if condition.Result != Holds {
			return condition
		}
		names = append(names, streamName(fd))
	}
	return Held("nothing is left at the other end of its " + strings.Join(names, " or "))
}

func (s *subject) streamLeadsNowhere(fd int) Condition {
	stream, err := s.Stream(s.process.PID, fd)
	if err != nil {
		return Unreadable("its "+streamName(fd), err)
	}
	return s.leadsNowhere(fd, stream)
}

// leadsNowhere holds for a pipe or a socket whose far end is closed, or held only inside the orphaned tree.
func (s *subject) leadsNowhere(fd int, stream proc.Stream) Condition {
	name := streamName(fd)
	switch {
	case stream.Kind == proc.Device:
		return Failed("its " + name + " is a terminal or another device, so it may have been started by hand")
	case stream.Kind == proc.Inert:
		return Failed("its " + name + " is a file, /dev/null or closed, so it may have been started by hand")
	case stream.Lost:
		return Held("nothing is left at the other end of its " + name)
	}
	condition := Failed("the other end of its " + name + " is still open")
	for pid, err := range s.Holders(stream.Far, s.process.PID) {
		if err != nil {
			return Unreadable("who holds the other end of its "+name, err)
		}
		holder := s.Get(pid)
		if holder.Dead() {
			continue
		}
		// An engine reads its plugins' output from above. A reader that the process started itself, as in `> >(tee
		// log)`, shows that no engine ever read it.
		ownReader := fd > 0 && (holder == s.process || s.process.IsAbove(holder))
		if ownReader || !s.inside(holder, s.tree) {
			return Failed(fmt.Sprintf("the other end of its %s is held by %s", name, holder))
		}
		condition = Held("its " + name + " leads only to other orphans")
	}
	return condition
}
