//! Those who use the store: clients, which do one task after another, and the operator.

mod batch;
mod errand;
mod operator;
mod sweep;

use std::rc::Rc;

use self::batch::Batch;
use self::errand::Errand;
pub(super) use self::operator::Operator;
use self::sweep::Sweep;
use super::subject::Subject;
use super::world::World;

/// A call of many steps. It writes what it saw into its table's history.
trait Task {
    /// Takes one step, and returns whether the task is over.
    fn step(&mut self, world: &mut World, errand: &mut Errand) -> bool;
}

/// A thread of the application, or a task on a core.
#[derive(Default)]
pub(super) struct Client {
    busy: Option<(Box<dyn Task>, Errand)>,
    /// Its flight is used again, as a pooled one is.
    last: Option<Errand>,
}

impl Client {
    /// Starts to fill a new table.
    pub(super) fn load(&mut self, world: &mut World, table: Rc<Subject>) {
        let task = Box::new(Batch::load(world, &table));
        self.begin(world, table, task);
    }

    fn begin(&mut self, world: &mut World, table: Rc<Subject>, task: Box<dyn Task>) {
        self.busy = Some((task, Errand::new(world, table, self.last.take())));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.busy.is_none()
    }

    pub(super) fn can_run(&self) -> bool {
        self.busy.as_ref().is_some_and(|(_, errand)| errand.can_run())
    }

    pub(super) fn step(&mut self, world: &mut World) {
        if self.is_idle() {
            let tables =
                if world.dice.one_in(8) { world.tables.clone() } else { world.live_tables() };
            let table = world.dice.pick(&tables);
            let task: Box<dyn Task> = if world.dice.one_in(12) {
                Box::new(Sweep::draw(world, &table))
            } else {
                Box::new(Batch::draw(world, &table))
            };
            self.begin(world, table, task);
        }
        let is_over = |(task, errand): &mut (Box<dyn Task>, Errand)| {
            errand.take_seat(world);
            task.step(world, errand)
        };
        if let Some((_, errand)) = self.busy.take_if(is_over) {
            self.last = Some(errand);
        }
    }
}
