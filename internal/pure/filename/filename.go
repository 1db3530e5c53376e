// Package filename knows what file systems and file browsers do with names.
package filename

import (
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Fold returns one spelling for all the names that a file system such as a Mac's takes
// for the same: those that differ in letter case, or in how an accent is encoded.
func Fold(name string) string {
	if IsASCII(name) {
		return strings.ToLower(name)
	}
	return Compose(cases.Fold().String(Compose(name)))
}

// Compose encodes accents as git does on a Mac, in Unicode's form NFC.
func Compose(name string) string { return norm.NFC.String(name) }

// IsASCII reports whether a name is plain ASCII, and so has only one encoding.
func IsASCII(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf })
}

// FinderFile is the file that a Mac's Finder writes into any folder that it shows.
const FinderFile = ".DS_Store"

// IsLitter reports whether a slash-separated path names a file that a file browser creates by itself.
func IsLitter(name string) bool { return path.Base(name) == FinderFile }

// Clash returns two of the slash-separated paths that cannot both exist on a file system that ignores case, if any
// do. Folders that differ only in case do not clash, since their files can share one folder.
func Clash(names []string) (first, second string, found bool) {
	files := make(map[string]string, len(names))
	for _, name := range names {
		key := Fold(name)
		if other, taken := files[key]; taken && other != name {
			return other, name, true
		}
		files[key] = name
	}
	for _, name := range names {
		key := Fold(name)
		for end := strings.LastIndexByte(key, '/'); end > 0; end = strings.LastIndexByte(key[:end], '/') {
			if file, taken := files[key[:end]]; taken && !strings.HasPrefix(name, file+"/") {
				return file, name, true
			}
		}
	}
	return "", "", false
}
