from tfmill.plugins import Report, Table


class LevelReport(Report):
    def results(self, results):
        yield Table("Largest miss", [], [[f"{results.columns['error'].max():.1f}"]])
