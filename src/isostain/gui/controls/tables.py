"""A sortable table in a dock."""

from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QTableView

from ...base.tables import shown_heading, shown_value

LAPTOP = 720  # px; in a taller window, tables show more rows than they were given


class _FrameModel(QAbstractTableModel):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.frame = pd.DataFrame()
        self.flagged = pd.Series(dtype=bool)

    def rowCount(self, parent: Any = None) -> int:
        return len(self.frame)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.frame.columns)

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        value = self.frame.iat[index.row(), index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return shown_value(value)
        if role == Qt.ItemDataRole.TextAlignmentRole and not isinstance(value, str):
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role == Qt.ItemDataRole.ForegroundRole and self.flagged.get(self.frame.index[index.row()], False):
            return QColor("#e07020")
        return None

    def headerData(self, section: int, orientation: Any, role: int = 0) -> Any:
        if (
            role == Qt.ItemDataRole.DisplayRole
            and orientation == Qt.Orientation.Horizontal
            and section < self.columnCount()
        ):
            return shown_heading(self.frame.columns[section])
        return None

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        """Rows with no value stay last. Regions sort as they are listed, so that A10 follows A9."""
        if 0 <= column < self.columnCount():
            self.beginResetModel()
            name = self.frame.columns[column]
            rising = order == Qt.SortOrder.AscendingOrder
            by_place = name in ("region", "core")
            frame = self.frame
            self.frame = (
                frame.sort_index(ascending=rising)
                if by_place
                else frame.sort_values(name, ascending=rising, kind="stable")
            )
            self.endResetModel()


class TableView(QTableView):
    """`picked` gives the position that a clicked row had in the table that was set. Blurred rows are orange."""

    picked = Signal(int)

    def __init__(self, tooltip: str, rows: int = 8) -> None:
        super().__init__(toolTip=tooltip, visible=False)
        self.most_rows = rows
        self.source = _FrameModel(self)
        self.setModel(self.source)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.horizontalHeader().setMinimumSectionSize(20)
        self.setStyleSheet("QHeaderView::section {padding: 2px 0}")
        self.setSortingEnabled(True)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 5)
        self.clicked.connect(lambda index: self.picked.emit(int(self.source.frame.index[index.row()])))

    @property
    def selected(self) -> list[int]:
        return [int(self.source.frame.index[index.row()]) for index in self.selectionModel().selectedRows()]

    def select(self, rows: list[int]) -> None:
        how = QItemSelectionModel.SelectionFlag.Select | QItemSelectionModel.SelectionFlag.Rows
        for row in rows:
            self.selectionModel().select(self.source.index(self.source.frame.index.get_loc(row), 0), how)

    def set_table(self, table: pd.DataFrame | None, columns: Any = None) -> None:
        """Show those of `columns` that the table has and that are not empty; by default all."""
        table = pd.DataFrame() if table is None else table.reset_index(drop=True)
        flagged = table["blurred"].eq(True).fillna(False) if "blurred" in table else pd.Series(dtype=bool)
        if columns is not None:
            table = table[[name for name in columns if name in table and table[name].map(shown_value).any()]]
        self.source.beginResetModel()
        self.source.frame = table
        self.source.flagged = flagged
        self.source.endResetModel()
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        words = len(table) > 0 and len(table.columns) > 0 and isinstance(table.iat[0, -1], str)
        self.horizontalHeader().setStretchLastSection(words)  # numbers would drift away from their heading
        metrics = self.fontMetrics()
        for column in range(len(table.columns)):  # napari's style would pad each column to twice its text
            texts = [
                self.source.headerData(column, Qt.Orientation.Horizontal),
                *map(shown_value, table.iloc[:200, column]),
            ]
            self.setColumnWidth(column, 14 + max(map(metrics.horizontalAdvance, texts)))
        bar = self.horizontalScrollBar().sizeHint().height()
        most = self.most_rows * max(self.window().height(), LAPTOP) // LAPTOP
        rows = min(len(table), most) * self.verticalHeader().defaultSectionSize()
        self.setFixedHeight(rows + self.horizontalHeader().sizeHint().height() + bar + 4)
        self.setVisible(len(table) > 0)
