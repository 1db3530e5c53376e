package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAURLThatCannotBeUsedKeepsItsSecret(t *testing.T) {
	for _, url := range []string{
		"postgres://me:hunter2@db:port/db", "postgres://me:12/hunter2@db/db", "postgres://me:a@hunter2/b@db/db",
		"postgres://me:hunter2%@db/db", "postgres://db/db?password=hunter2&sslmode=odd", "mysql://me:hunter2@db/db", "password=hunter2",
	} {
		_, err := (&app{}).openDatabase("--store", url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "hunter2")

		var stderr strings.Builder
		assert.Equal(t, 1, Main([]string{"version", url}, nil, nil, &stderr))
		assert.NotContains(t, stderr.String(), "hunter2")
	}
}
