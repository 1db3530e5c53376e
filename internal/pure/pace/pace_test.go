package pace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestStopEndsTheCallUnderWayAndWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun, ended int
		stop := Every(t.Context(), time.Second, func(ctx context.Context) {
			if begun++; begun == 3 {
				assert.ErrorIs(t, Sleep(ctx, time.Hour), context.Canceled)
			}
			ended++
		})
		time.Sleep(time.Minute)
		stop()
		stop()
		assert.Equal(t, []int{3, 3}, []int{begun, ended})
	})
}
