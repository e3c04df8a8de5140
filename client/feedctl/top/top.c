/* feedctl top. */
#include <limits.h>

#include "client/feedctl/feedctl.h"
#include "client/feedctl/top/canvas.h"
#include "client/feedctl/top/frame.h"
#include "client/feedctl/top/terminal.h"
#include "client/feedctl/window.h"
#include "common/util.h"

#define DEFAULT_SECONDS 1
#define MIN_SECONDS 0.05
#define PLAIN_WIDTH 160
#define PAGE_ROWS 10

/* The first interval, and the pause between tries to reach a daemon. */
#define SOON_NS (500 * NS_PER_MS)

struct screen {
    const char *directory;
    struct terminal terminal;
    struct view view;
    struct frame frame;
    struct error trouble;
    bool wants_to_quit;
};

static void redraw(struct screen *screen)
{
    if (!screen->terminal.is_taken)
        return;
    struct canvas canvas = {stdout, .is_screen = true, .has_color = !*(getenv("NO_COLOR") ?: "")};
    terminal_size(&canvas.width, &canvas.height);
    draw_frame(&canvas, &screen->view, &screen->frame);
    if (fflush(stdout) != 0)
        screen->wants_to_quit = true;
}

static void handle(struct screen *screen, enum event event)
{
    switch (event) {
    case EVENT_NONE:
        return;
    case EVENT_QUIT:
        screen->wants_to_quit = true;
        return;
    case EVENT_REDRAW:
        break;
    case EVENT_PAUSE:
        screen->frame.is_paused = !screen->frame.is_paused && screen->view.seconds > 0;
        break;
    case EVENT_UP:
    case EVENT_DOWN:
        view_move(&screen->view, event == EVENT_UP ? -1 : 1);
        break;
    case EVENT_PAGE_UP:
    case EVENT_PAGE_DOWN:
        view_move(&screen->view, event == EVENT_PAGE_UP ? -PAGE_ROWS : PAGE_ROWS);
        break;
    case EVENT_FIRST:
    case EVENT_LAST:
        view_move(&screen->view, event == EVENT_FIRST ? -INT_MAX : INT_MAX);
        screen->view.follows_stream &= event == EVENT_LAST;
        break;
    }
    redraw(screen);
}

/* Keys and signals work while the daemon is slow to answer. */
static bool handle_waiting_events(void *context)
{
    struct screen *screen = context;
    do
        handle(screen, terminal_next_event(&screen->terminal, 0));
    while (*screen->terminal.typed && !screen->wants_to_quit);
    return screen->wants_to_quit;
}

static void refresh(struct screen *screen)
{
    AUTO(wire_message) Wire__Message *answer = NULL;
    Wire__Query query = WIRE__QUERY__INIT;
    int result = query_until(screen->directory, &query, handle_waiting_events, screen, &answer,
                             &screen->trouble);
    if (screen->wants_to_quit || screen->frame.is_paused)
        return;
    if (result == 0)
        result = view_update(&screen->view, TAKE(answer), &screen->trouble);
    else
        view_cleanup(&screen->view);
    screen->frame.trouble = result < 0 ? screen->trouble.text : NULL;
    redraw(screen);
}

static int show_live(const char *directory, double seconds)
{
    static char whole_frame[256 * KIB]; /* one write a frame avoids flicker */
    setvbuf(stdout, whole_frame, _IOFBF, sizeof(whole_frame));
    struct screen screen = {directory, .frame.interval_seconds = seconds};
    if (terminal_open(&screen.terminal, &screen.trouble) < 0)
        return complain("", screen.trouble.text, EXIT_FAILURE);
    redraw(&screen);
    uint64_t interval_ns = (uint64_t)(seconds * NS_PER_S), due_ns = 0;
    while (!screen.wants_to_quit) {
        if (!screen.frame.is_paused && now_ns() >= due_ns) {
            refresh(&screen);
            due_ns = now_ns() + (screen.view.seconds > 0 ? interval_ns : MIN(interval_ns, SOON_NS));
        } else {
            uint64_t until_ns = screen.frame.is_paused ? now_ns() + NS_PER_S : due_ns;
            handle(&screen, terminal_next_event(&screen.terminal, until_ns));
        }
    }
    view_cleanup(&screen.view);
    terminal_close(&screen.terminal);
    return EXIT_SUCCESS;
}

static int take_answer(const char *directory, struct view *view, struct error *error)
{
    AUTO(wire_message) Wire__Message *answer = NULL;
    if (query_status(directory, &answer, error) < 0)
        return error->code;
    return view_update(view, TAKE(answer), error);
}

static int show_once(const char *directory, double seconds)
{
    AUTO(view) struct view view = {0};
    struct error error;
    if (take_answer(directory, &view, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    struct timespec pause = timespec_of((uint64_t)(seconds * NS_PER_S));
    nanosleep(&pause, NULL);
    if (take_answer(directory, &view, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    if (view.seconds <= 0)
        return complain("the daemon restarted within the interval", "", EXIT_FAILURE);
    draw_frame(&(struct canvas){stdout, PLAIN_WIDTH, .height = INT_MAX}, &view,
               &(struct frame){.interval_seconds = seconds});
    return EXIT_SUCCESS;
}

static int show_json(const char *directory, double seconds)
{
    AUTO_WINDOW Wire__Status *window = NULL;
    struct error error;
    if (window_measure(directory, seconds, &window, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    return print_json(status_json(window));
}

int top(const struct command *command)
{
    double seconds = command->seconds > 0 ? MAX(command->seconds, MIN_SECONDS) : DEFAULT_SECONDS;
    if (command->as_json)
        return show_json(command->directory, seconds);
    glyphs_init();
    return terminal_is_usable() ? show_live(command->directory, seconds)
                                : show_once(command->directory, seconds);
}
