package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRedact(t *testing.T) {
	for url, want := range map[string]string{
		"https://me:secret@host/r.git":                         "https://***@host/r.git",
		"https://token@host/r.git":                             "https://***@host/r.git",
		"ssh://me:secret@host/r.git":                           "ssh://***@host/r.git",
		"ssh://git@host/r.git":                                 "ssh://git@host/r.git",
		"git@host:r.git":                                       "git@host:r.git",
		"postgres://me@host:5432/db":                           "postgres://me@host:5432/db",
		"postgres://host:5432/db?user=me@corp&password=secret": "postgres://host:5432/db?user=me@corp&password=***",
		"postgres://me:se/cr @et@host/db":                      "postgres://***@host/db",
		"postgresql://host/db?password=secret&a=b":             "postgresql://host/db?password=***&a=b",
		`host=h password = 'se\'c ret' user=me`:                "host=h password = *** user=me",
	} {
		assert.Equal(t, want, Redact(url))
	}
}
