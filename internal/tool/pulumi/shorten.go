package pulumi

import "io"

// longestText is about how much of a JSON string is kept. A URN that is longer is cut for display anyway.
const longestText = 8 << 10

// shortener passes JSON on, without the ends of its long strings. A decoder holds a whole string in memory even to skip it,
// and one string in a state can hold a whole file.
type shortener struct {
	source io.Reader

	inText, afterBackslash bool
	// length counts the bytes of the present string, and sinceBackslash those since its last escape began.
	length, sinceBackslash int
	dropping               bool
}

func (s *shortener) Read(buffer []byte) (int, error) {
	for {
		count, err := s.source.Read(buffer)
		kept := 0
		for _, b := range buffer[:count] {
			if s.keeps(b) {
				buffer[kept] = b
				kept++
			}
		}
		if kept > 0 || count == 0 || err != nil {
			return kept, err
		}
	}
}

func (s *shortener) keeps(b byte) bool {
	const longestEscape = len(`\u0000`)
	if !s.inText || (b == '"' && !s.afterBackslash) {
		if b == '"' {
			*s = shortener{source: s.source, inText: !s.inText}
		}
		return true
	}
	s.length++
	s.sinceBackslash++
	s.afterBackslash = b == '\\' && !s.afterBackslash
	// The cut must not fall inside an escape.
	if s.length > longestText && (s.afterBackslash || s.sinceBackslash >= longestEscape) {
		s.dropping = true
	}
	if s.afterBackslash {
		s.sinceBackslash = 0
	}
	return !s.dropping
}
