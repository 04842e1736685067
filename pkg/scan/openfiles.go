package scan

import (
	"path"
	"slices"
)

// OpenAnywhere returns those of the relative paths that end the path of a file which some process has open. A process
// that cannot be read has gone or is another user's, and is passed over.
func (s *Snapshot) OpenAnywhere(paths []string) ([]string, error) {
	pids, err := s.PIDs()
	if err != nil {
		return nil, err
	}
	var open []string
	for _, pid := range pids {
		open = append(open, s.openIn(pid, paths)...)
	}
	slices.Sort(open)
	return slices.Compact(open), nil
}

func (s *Snapshot) openIn(pid int, paths []string) []string {
	// Few processes hold any file with the extension, so each is asked that first.
	holdsExtension := map[string]bool{}
	var open []string
	for _, file := range paths {
		extension := path.Ext(file)
		if _, wasAsked := holdsExtension[extension]; !wasAsked {
			holdsExtension[extension], _ = s.HoldsFile(pid, extension)
		}
		if !holdsExtension[extension] {
			continue
		}
		holds, err := s.HoldsFile(pid, "/"+file)
		if holds || err != nil {
			open = append(open, file)
		}
	}
	return open
}
